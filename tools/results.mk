# The experiments of docs/results.md. DATA is a folder with the files that page describes.
# Every command resumes, and returns at once if its work is done.
DATA ?= data
RUNS ?= runs
RUN := $(BIN)/python -m itn_tf

TEMPLATE := $(RUN).train --flagfile=configs/cifar10_template.flags '--data=$(DATA)/cifar10-*.npz'
CIFAR100 := --data=$(DATA)/cifar100.npz
EPISODES := $(RUN).episodes $(CIFAR100) --validation_classes=10
TABLE := $(EPISODES) --bank=$(RUNS)/bank50 --out=$(RUNS)/table2
SELECTION := $(foreach n,1 2 5 10 20 50 100,combn:loss@$(n):3)
COMMA := ,

.PHONY: affnist svhn choices cifar-bank few-shot many-shots selection five-way imagenet imagenet-table

affnist: install
	$(BIN)/python tools/make_affnist.py $(DATA)/mnist.npz $(RUNS)/affnist_style.npz
	$(RUN).train --flagfile=configs/affnist_style.flags --data=$(RUNS)/affnist_style.npz --out=$(RUNS)/affnist

svhn: install
	for method in itn augment plain; do \
	  $(RUN).train --flagfile=configs/svhn.flags --data=$(DATA)/svhn.npz --method=$$method \
	    --out=$(RUNS)/svhn_$$method || exit; done

cifar-bank: install
	$(TEMPLATE) --out=$(RUNS)/cifar10
	$(RUN).bank --template=$(RUNS)/cifar10 $(CIFAR100) --classes=50 --out=$(RUNS)/bank50

few-shot: cifar-bank
	$(TEMPLATE) --sgm_weight=0.005 --out=$(RUNS)/cifar10_sgm
	$(TEMPLATE) --l2_weight=0.001 --out=$(RUNS)/cifar10_l2
	$(TABLE) --flagfile=configs/few_shot_table.flags \
	  --sgm_template=$(RUNS)/cifar10_sgm --l2_template=$(RUNS)/cifar10_l2

many-shots: cifar-bank
	$(TABLE) --methods=default,plda --shots=1,5,20,50

selection: cifar-bank
	$(TABLE) --methods=$(subst $() ,$(COMMA),$(SELECTION)) --shots=1

five-way: cifar-bank
	$(EPISODES) --bank=$(RUNS)/bank50 --ways=5 --queries=10 --methods=default,plda,centroid,last \
	  --out=$(RUNS)/five_way

imagenet: install
	$(RUN).bank --template=timm/resnet18.a1_in1k --image_size=96 --steps=20 $(CIFAR100) --classes=50 \
	  --out=$(RUNS)/bank50_imagenet
	$(EPISODES) --bank=$(RUNS)/bank50_imagenet --methods=default,plda,centroid --shots=1,5,20,50 \
	  --out=$(RUNS)/imagenet

imagenet-table: install
	$(BIN)/python tools/imagenet_table.py '--data=$(DATA)/cifar10-*.npz'

choices: install
	for seed in 0 1; do for flags in method=itn rejection_weight=0.03 adversary_penalty=0 method=augment; do \
	  $(RUN).train --data=$(DATA)/mnist.npz --validation=0.1 --per_class=55 --steps=1000 --seed=$$seed \
	    --$$flags --out=$(RUNS)/choices/$$flags-$$seed || exit; done; done
